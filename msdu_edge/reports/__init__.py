"""What people look at: overlays, charts, spreadsheets and the contact sheet."""
