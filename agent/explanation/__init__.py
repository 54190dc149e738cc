"""Why a result is what it is, and how several differ."""
