"""The actions of events, a family to a file. Every file here is loaded; `actions.py` says what one holds."""
