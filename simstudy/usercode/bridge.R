# The R side of r.py. A line on standard input names a command. Its arguments are in a file, and so is the reply.
local({
  mailbox <- commandArgs(trailingOnly = TRUE)[1]
  place_file <- commandArgs(trailingOnly = TRUE)[2]

  # Columns, as r_columns.py describes them ---------------------------------------------------------------------------

  column <- function(kind, content, shared = NULL) {
    list(kind, as.character(names(shared)), unname(as.list(shared)), content)
  }

  from_python <- function(column) {
    shared <- column[[3]]
    names(shared) <- column[[2]]
    content <- column[[4]]
    values <- switch(column[[1]],
      vector = content,
      list = list(lapply(content, only_value)),
      separate = lapply(content, only_value),
      serialised = lapply(content, restore),
      sparse = return(list(Matrix::sparseMatrix(
        i = content[[1]], p = content[[2]], x = content[[3]], dims = shared$dim, index1 = FALSE
      )))
    )
    if (length(shared)) lapply(values, `attributes<-`, shared) else values
  }

  only_value <- function(column) from_python(column)[[1]]

  restore <- function(bytes) {
    value <- unserialize(bytes)
    package <- if (isS4(value)) attr(class(value), "package")
    if (length(package) && package != ".GlobalEnv") loadNamespace(package) # Its methods are there.
    value
  }

  all_alike <- function(values, property) length(unique(lapply(values, property))) == 1L

  # Whether Python's counterpart would come back as the same value. All of `values` have one type and set of attributes.
  is_plain <- function(values) {
    first <- values[[1]]
    shared <- attributes(first)
    has_dim <- identical(names(shared), "dim") && length(shared$dim) > 1L && is.null(names(shared$dim))
    has_names <- identical(names(shared), "names") && length(first) > 1L && !anyNA(shared$names)
    if (!(is.null(shared) || has_dim || has_names)) return(FALSE)
    switch(typeof(first),
      "NULL" = , double = TRUE,
      integer = , logical = !anyNA(values, recursive = TRUE),
      character = is.null(shared) && !anyNA(values, recursive = TRUE) && all(validUTF8(unlist(values))),
      FALSE
    )
  }

  shape <- function(value) {
    if (!is.null(dim(value))) return(as.integer(unname(dim(value))))
    if (is.atomic(value) && length(value) != 1L) length(value) else integer()
  }

  separately <- function(values, convert) column("separate", lapply(values, function(value) convert(list(value))))

  to_python <- function(values) {
    if (!(all_alike(values, typeof) && all_alike(values, attributes))) return(separately(values, to_python))
    if (is_plain(values)) {
      shared <- attributes(values[[1]])
      if (length(shared)) values <- lapply(values, `attributes<-`, NULL)
      if (length(shared$names)) shared$names <- enc2utf8(as.vector(shared$names))
      return(column("vector", values, shared))
    }
    # One replicate's NA must not change how the others arrive.
    has_na <- is.atomic(values[[1]]) && anyNA(values, recursive = TRUE)
    if (has_na && length(values) > 1L) return(separately(values, to_python))
    described <- list(class = vapply(values, function(value) class(value)[[1]], ""), shape = lapply(values, shape))
    column("serialised", lapply(values, serialize, NULL, xdr = FALSE, version = 2L), described)
  }

  # Answers -----------------------------------------------------------------------------------------------------------

  # A product of matrices is a matrix with one column, where a vector is meant.
  without_unit_dimensions <- function(value) {
    if (isS4(value) && inherits(value, "Matrix") && any(dim(value) == 1L)) value <- as.matrix(value)
    if (is.array(value)) drop(value) else value
  }

  bare_numbers <- function(value) {
    if (isS4(value) && inherits(value, "Matrix")) value <- as.matrix(value)
    if (identical(value, NA)) return(NA_real_)
    if (is.null(attributes(value)) || !(is.numeric(value) || is.logical(value))) return(value)
    value <- drop(unclass(value))
    if (length(dim(value)) > 1L) return(array(value, unname(dim(value))))
    `attributes<-`(value, if (length(value) > 1L) list(names = names(value)))
  }

  # simstudy itself computes with θ, its estimate and the noise variance, and so it needs no more than their numbers.
  numbers_of_a_model <- c("theta", "noise_var")
  numbers_of_an_estimate <- c("mean", "estimate", "variance", "weights", "lower", "upper", "selected")

  are_bare_doubles <- function(values) {
    for (value in values) if (!is.double(value) || !is.null(attributes(value))) return(FALSE)
    TRUE
  }

  entry_to_python <- function(values, name, is_model) {
    if (are_bare_doubles(values)) return(column("vector", values))
    if (name %in% if (is_model) numbers_of_a_model else numbers_of_an_estimate) values <- lapply(values, bare_numbers)
    if (is_model && name %in% c("y", "rss")) values <- lapply(values, without_unit_dimensions)
    to_python(values)
  }

  answers_to_python <- function(answers) {
    if (are_bare_doubles(answers)) return(column("vector", answers))
    are_lists <- vapply(answers, is.list, NA)
    if (!any(are_lists)) return(to_python(lapply(answers, bare_numbers)))
    if (!(all(are_lists) && all_alike(answers, names))) return(separately(answers, answers_to_python))
    keys <- names(answers[[1]])
    if (!length(keys)) return(to_python(answers))
    is_model <- all(c("theta", "y") %in% keys)
    entries <- lapply(which(!duplicated(keys)), function(position) {
      entry_to_python(lapply(answers, .subset2, position), keys[position], is_model)
    })
    column("list", entries, list(names = enc2utf8(unique(keys))))
  }

  # Commands ----------------------------------------------------------------------------------------------------------

  # .Random.seed holds the kind of generator too. Each call starts from the kind that the script left.
  generator <- NULL

  load_script <- function(content, name) {
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    reported <<- character()
    RNGkind("default", "default", "default")
    set.seed(0L)
    path <- tempfile()
    on.exit(unlink(path))
    writeBin(content, path)
    statements <- as.list(parse(path, keep.source = FALSE, srcfile = name, encoding = "UTF-8"))
    for (statement in statements) eval(statement, globalenv())
    set.seed(0L)
    generator <<- globalenv()$.Random.seed
    printed <- lapply(statements, deparse, control = "digits17")
    enc2utf8(vapply(printed, paste, "", collapse = "\n", USE.NAMES = FALSE))
  }

  # For each parameter, its name and kind, and its default if that is a constant.
  describe <- function(name) {
    if (!exists(name, globalenv(), mode = "function")) return(NULL)
    defaults <- formals(get(name, globalenv(), mode = "function"))
    lapply(names(defaults), function(parameter) {
      if (identical(defaults[[parameter]], quote(expr = ))) return(list(c(parameter, "required"), NULL))
      if (all(all.names(defaults[[parameter]]) %in% c("(", "+", "-", "*", "/", "^", "T", "F"))) {
        value <- eval(defaults[[parameter]], baseenv())
        if (!anyNA(value) && !is.complex(value)) return(list(c(parameter, "constant"), value))
      }
      list(c(parameter, "computed"), NULL)
    })
  }

  by_position <- function(messages) list(which(!is.na(messages)) - 1L, enc2utf8(messages[!is.na(messages)]))

  message_of <- function(condition) paste(conditionMessage(condition), collapse = " ")

  run <- function(name, varying_names, varying, constant_names, constant, replicates, seeds, timed) {
    varying <- lapply(varying, from_python)
    arguments <- new.env(parent = globalenv())
    for (k in seq_along(constant)) arguments[[constant_names[k]]] <- only_value(constant[[k]])
    # The arguments are forced, so that a function that an answer holds keeps those of its own replicate.
    symbols <- sapply(c(varying_names, constant_names), as.name, simplify = FALSE)
    call <- as.call(c(forceAndCall, length(symbols), get(name, globalenv(), mode = "function"), symbols))

    count <- length(seeds)
    answers <- vector("list", count)
    errors <- warnings <- rep(NA_character_, count)
    seconds <- numeric(count)
    global <- globalenv()
    place <- file(place_file, "r+b", raw = TRUE)
    on.exit(close(place))
    seek(place, 8, rw = "write")
    i <- 0L
    note_warning <- function(condition) {
      if (getOption("warn") >= 2) return() # The script wants it to be an error.
      if (is.na(warnings[i]) && getOption("warn") >= 0) warnings[i] <<- message_of(condition)
      tryInvokeRestart("muffleWarning")
    }
    # A handler costs more than many estimators do, so one serves the whole loop.
    while (i < count) tryCatch(withCallingHandlers(
      while (i < count) {
        i <- i + 1L
        # Write the replicate where the parent looks after a crash, and seek back, which flushes it.
        # The public writeBin and seek would take as long as a simple estimator does.
        .Internal(writeBin(replicates[i], place, NA_integer_, FALSE, FALSE))
        .Internal(seek(place, 8, 1L, 2L))
        for (k in seq_along(varying)) arguments[[varying_names[k]]] <- varying[[k]][[i]]
        global$.Random.seed <- generator
        set.seed(seeds[i])
        if (timed) began <- unclass(Sys.time())
        answers[i] <- list(eval(call, arguments))
        if (timed) seconds[i] <- unclass(Sys.time()) - began
      },
      warning = note_warning
    ), error = function(condition) errors[i] <<- message_of(condition))
    answers <- answers[is.na(errors)]
    list(if (length(answers)) answers_to_python(answers), seconds, by_position(errors), by_position(warnings))
  }

  # What the script reads ---------------------------------------------------------------------------------------------

  # Readers in R and in its packages pass a file's name to one of these.
  named <- character()
  note <- function(path) if (is.character(path)) named <<- unique(c(named, path))
  for (name in c("file", "gzfile", "bzfile", "xzfile", "file.exists", "file.info", "path.expand")) {
    f <- get(name, baseenv())
    first <- names(formals(f))[1]
    body(f) <- call("{", as.call(list(note, if (first == "...") quote(c(...)) else as.name(first))), body(f))
    unlockBinding(name, baseenv())
    assign(name, f, baseenv())
  }

  new_files <- function() {
    paths <- named[!is.na(named) & nzchar(named) & !named %in% c(mailbox, place_file)]
    named <<- character()
    if (!length(paths)) return(paths)
    enc2utf8(paths[rowSums(outer(paths, c(tempdir(), R.home(), .libPaths()), startsWith)) == 0])
  }

  reported <- character()
  new_packages <- function() {
    loaded <- loadedNamespaces()
    added <- loaded[!loaded %in% c("base", reported)]
    reported <<- loaded
    enc2utf8(vapply(added, getNamespaceInfo, "", "path", USE.NAMES = FALSE))
  }

  commands <- file("stdin", "r")
  while (length(command <- readLines(commands, 1L))) {
    connection <- file(mailbox, "r+b", raw = TRUE)
    reply <- tryCatch(
      list(do.call(command, unserialize(connection)), NULL),
      error = function(condition) list(NULL, enc2utf8(message_of(condition)))
    )
    close(connection)
    connection <- file(mailbox, "r+b", raw = TRUE)
    serialize(c(reply, list(new_packages(), new_files())), connection, xdr = FALSE, version = 2L)
    close(connection)
    while (sink.number()) sink()
    cat("\001simstudy\n")
    flush(stdout())
  }
}, new.env(parent = baseenv()))
