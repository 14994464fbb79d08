"""The page's outline.

`dom` reads what is drawn, `roles` asks Chromium for roles and names, `items` decides what gets a
line, `reading` runs those three, and `writer` prints the lines.
"""
