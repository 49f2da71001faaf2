"""What MkDocs needs beyond the pages, which are written to be read in the repository too."""

import html
import posixpath
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

from manual import reference

ROOT = Path(__file__).parents[1]
_AT_THE_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
_GENERATED = {"<!-- generated: api -->": reference.api, "<!-- generated: keys -->": reference.keys}
_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+(?=[#)])")
_MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def _in_the_site(path):
    """Where a file of the repository stands among the pages."""
    if path in _AT_THE_ROOT:
        return _AT_THE_ROOT[path]
    return path.removeprefix("docs/") if path.startswith("docs/") else f"repository/{path}"


def _targets(markdown, folder):
    return {link: posixpath.normpath(posixpath.join(folder, link)) for link in _LINK.findall(markdown)}


def on_config(config):
    """Each *-methods.md joins the section Methods."""
    (methods,) = (section["Methods"] for section in config.nav if "Methods" in section)
    methods += [page.name for page in sorted((ROOT / "docs").glob("*-methods.md")) if page.name not in methods]


def on_files(files, config):
    """Add the pages at the root, and any other file of the repository that a page links to."""
    wanted = set(_AT_THE_ROOT)
    for page in [*(ROOT / name for name in _AT_THE_ROOT), *(ROOT / "docs").glob("*.md")]:
        wanted.update(_targets(page.read_text("utf-8"), page.parent.relative_to(ROOT).as_posix()).values())
    for path in sorted(wanted):
        if not path.startswith("docs/") and (ROOT / path).is_file():
            files.append(File.generated(config, _in_the_site(path), abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, page, config, files):
    targets = _targets(markdown, "" if page.file.src_uri in _AT_THE_ROOT.values() else "docs")

    def moved(link):
        target = targets[link[0]]
        return _in_the_site(target) if (ROOT / target).is_file() else link[0]

    markdown = _LINK.sub(moved, markdown)
    for marker, generate in _GENERATED.items():
        if marker in markdown:
            markdown = markdown.replace(marker, generate())
    return markdown


def on_page_content(content, page, config, files):
    """Maths becomes MathML here, so that the site loads no script from elsewhere."""
    return _MATHS.sub(
        lambda maths: convert(html.unescape(maths[2]), display="inline" if maths[1] == "span" else "block"), content
    )
