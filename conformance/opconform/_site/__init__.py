"""The parts of the Sphinx extension, `opconform.sphinx`.

The source files that it writes (`sources`) hold nothing but directives and Python identifiers. The
directives build their pages as document nodes (`markup`), so no text from a library, a case file or
a results file ever meets a parser.
"""
