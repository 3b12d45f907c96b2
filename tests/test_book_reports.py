import pytest
from markdown_it import MarkdownIt

from cari_book.your_data import message_text


@pytest.mark.parametrize(
    "option",
    [
        "skip_rows=3",
        "missing=['n/a', '--']",
        *(f"keep={name!r}" for name in ("Patient no", "it's", "a`b``", "<b>$x$</b>", "'\"\\")),
    ],
)
def test_an_option_in_a_message_is_code_and_the_rest_is_text(option):
    before, after = "Column '*a* `b' is left out; set ", ", or do_not."
    (line,) = MarkdownIt().parseInline(message_text(before + option + after))
    assert [(token.type, token.content) for token in line.children] == [
        ("text", before),
        ("code_inline", option),
        ("text", after),
    ]
