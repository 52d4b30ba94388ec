"""Text as people and spreadsheets save it: the lines, cells and numbers of data, graphs and measured links.

Messages name a line but not its file. Read under `blaming`, which adds that.
"""
