# The R side of r.py. Each line on standard input announces a request in one file, and the answer goes in another.
local({
  paths <- commandArgs(trailingOnly = TRUE)
  integers <- function(con, n = 1L) readBin(con, "integer", n)
  texts <- function(con) {
    values <- readBin(con, "character", integers(con))
    Encoding(values) <- "UTF-8"
    values
  }
  read_value <- function(con) {
    kind <- integers(con)
    if (kind == 0L) return(NULL)
    if (kind == 2L) return(texts(con))
    if (kind %in% c(1L, 4L)) {
      shape <- integers(con, integers(con))
      values <- readBin(con, "double", prod(shape))
      if (kind == 4L) values <- as.logical(values)
      if (length(shape) > 1L) dim(values) <- shape
      return(values)
    }
    keys <- texts(con)
    values <- lapply(seq_len(integers(con)), function(i) read_value(con))
    if (length(keys)) names(values) <- keys
    if (kind == 5L) as.data.frame(values, optional = TRUE) else values
  }
  write_value <- function(value, con) {
    if (is.numeric(value) || is.logical(value)) {
      shape <- if (is.null(dim(value))) length(value) else dim(value)
      writeBin(as.integer(c(1L, length(shape), shape)), con)
      writeBin(as.double(value), con)
    } else if (is.character(value) || is.list(value)) {
      words <- as.character(if (is.list(value)) names(value) else value)
      writeBin(c(if (is.list(value)) 3L else 2L, length(words)), con)
      writeBin(enc2utf8(words), con, useBytes = TRUE)
      if (is.list(value)) {
        writeBin(length(unclass(value)), con)
        for (each in unclass(value)) write_value(each, con)
      }
    } else {
      writeBin(0L, con)
    }
  }

  load_script <- function(request) {
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    RNGkind("default", "default", "default")
    set.seed(0L)
    statements <- as.list(parse(text = request$text, keep.source = FALSE, encoding = "UTF-8"))
    for (statement in statements) eval(statement, globalenv())
    list(lapply(statements, function(each) paste(deparse(each, control = "digits17"), collapse = "\n")))
  }
  describe <- function(request) {
    if (!exists(request$name, globalenv(), mode = "function")) return(list())
    formal <- formals(get(request$name, globalenv(), mode = "function"))
    constant <- function(name) {
      if (identical(formal[[name]], quote(expr = ))) return("required")
      if (!all(all.names(formal[[name]]) %in% c("(", "+", "-", "*", "/", "^", "T", "F"))) return("computed")
      list(typeof(value <- eval(formal[[name]], baseenv())), value)
    }
    list(sapply(as.character(names(formal)), constant, simplify = FALSE))
  }
  warned <- character()
  run <- function(request) {
    f <- get(request$name, globalenv(), mode = "function")
    count <- length(request$seeds)
    answers <- vector("list", count)
    errors <- character(count)
    seconds <- numeric(count)
    arguments <- request$shared
    place <- file(paths[3], "r+b", raw = TRUE)
    on.exit(close(place))
    i <- 0L
    # A handler costs more than many estimators do, so one serves the whole loop.
    while (i < count) tryCatch(withCallingHandlers(
      while (i < count) {
        i <- i + 1L
        seek(place, 8L, rw = "write")
        writeBin(as.integer(request$replicates[i]), place)
        flush(place)
        for (name in names(request$each)) {
          values <- request$each[[name]]
          arguments[name] <- if (is.list(values)) values[i] else list(values[, i])
        }
        set.seed(request$seeds[i])
        if (request$timed) seconds[i] <- -unclass(Sys.time())
        answers[i] <- list(do.call(f, arguments))
        if (request$timed) seconds[i] <- seconds[i] + unclass(Sys.time())
      },
      warning = function(w) {
        if (length(warned) < 20L && !conditionMessage(w) %in% warned) message("Warning in R: ", conditionMessage(w))
        warned <<- head(union(warned, conditionMessage(w)), 20L)
        tryInvokeRestart("muffleWarning")
      }
    ), error = function(e) errors[i] <<- paste("R error:", conditionMessage(e)))
    plain <- all(vapply(answers, is.double, NA)) && all(lengths(lapply(answers, dim)) == 0L)
    if (plain && length(unique(lengths(answers))) == 1L) answers <- matrix(unlist(answers, use.names = FALSE), ncol = count)
    list(answers, as.list(errors), seconds)
  }

  # Readers in R and in its packages pass a file's name to one of these.
  named <- character()
  note <- function(path) if (is.character(path)) named <<- union(named, path)
  for (name in c("file", "gzfile", "bzfile", "xzfile", "file.exists", "file.info", "path.expand")) {
    f <- get(name, baseenv())
    first <- names(formals(f))[1]
    body(f) <- call("{", as.call(list(note, if (first == "...") quote(c(...)) else as.name(first))), body(f))
    unlockBinding(name, baseenv())
    assign(name, f, baseenv())
  }

  commands <- file("stdin", "r")
  while (length(command <- readLines(commands, 1L))) {
    con <- file(paths[1], "rb", raw = TRUE)
    request <- read_value(con)
    close(con)
    answer <- tryCatch(list(value = get(command)(request)), error = function(e) list(error = conditionMessage(e)))
    answer$packages <- as.list(vapply(setdiff(loadedNamespaces(), "base"), getNamespaceInfo, "", "path", USE.NAMES = FALSE))
    system <- outer(named, c(tempdir(), R.home(), .libPaths()), startsWith)
    answer$files <- as.list(named[nzchar(named) & rowSums(system) %in% 0])
    named <- character()
    con <- file(paths[2], "wb")
    write_value(answer, con)
    close(con)
    while (sink.number()) sink()
    cat("\001simstudy\n")
    flush(stdout())
  }
}, new.env(parent = asNamespace("utils")))
