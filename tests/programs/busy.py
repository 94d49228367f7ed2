# SPDX-License-Identifier: MIT OR Apache-2.0
"""Keeps python3 busy in its compiler, its interpreter and its extension modules."""

import ast
import json
import re
import zlib
from pathlib import Path


def nest(depth: int) -> object:
    return {str(key): nest(depth - 1) for key in range(3)} if depth else [1.5, "leaf", None]


source = Path(ast.__file__).read_text()
ast.unparse(ast.parse(source[: source.index("\nclass ")]))
for _ in range(5):
    text = json.dumps(nest(6), sort_keys=True)
    zlib.compress(text.encode())
    sorted(re.findall(r"\w+", text), key=lambda word: word[::-1])
    json.loads(text)
