"""Which pixels hold data. Every method and every container gets its answer here."""
