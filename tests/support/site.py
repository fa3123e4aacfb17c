"""Helpers for reading a built site."""

from bs4 import BeautifulSoup


def article(site, page):
    """The body of a page, without the theme's navigation."""
    return BeautifulSoup((site / f"{page}.html").read_text(), "html.parser").article


def words(element):
    return " ".join(element.get_text().split())


def table_rows(element):
    return [[words(cell) for cell in row(["td", "th"])] for row in element("tr")]
