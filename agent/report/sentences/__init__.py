"""Every sentence about a result is made here, from `evaluation.findings`. No code reads one back."""
