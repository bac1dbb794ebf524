"""Small types and checks that every layer shares: windows, arrays, tables, models and limits."""
