"""Text from a library or a user's code, which may be huge or may not come at all."""

MOST_CHARACTERS = 2000


def excerpt(thing: object, most: int = MOST_CHARACTERS) -> str:
    """`thing` as a plain string. A long one keeps both its ends, where causes are named."""
    try:
        text = "".join([str(thing), ""])  # a subclass of str might not survive pickling
    except KeyboardInterrupt:
        raise
    except BaseException:
        return f"<a {type(thing).__name__} that cannot be printed>"
    if len(text) <= most:
        return text
    kept = (most - 50) // 2
    return f"{text[:kept]} [{len(text) - 2 * kept:,} characters left out] {text[-kept:]}"
