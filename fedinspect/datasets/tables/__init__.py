"""The one reader of tables: parameters, labels, lab results and parts lists."""
