"""The pattern of Markdown code fences, which text copied from a chat or a web page may contain."""

import re

# A line of three or more backticks or tildes, optionally followed by a language name.
FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[\w \t+-]*\r?$", re.MULTILINE)
