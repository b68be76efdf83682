"""What the report and the reader page are built from: tables, charts, pictures and the viewer."""
