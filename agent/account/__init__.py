"""Private: from the seeds' positions to one account: sizing, netting, its ledger and its trades."""
