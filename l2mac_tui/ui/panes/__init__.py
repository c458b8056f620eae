"""The panes of the main screen. Each draws from the `View`, and only the rows that are visible."""
