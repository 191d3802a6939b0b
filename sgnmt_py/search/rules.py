"""The names of what we add to the published searches. docs/search.md says what each does, and what it earns."""

OPEN_RULES = ("open_threshold",)
BANK_RULES = (
    "wide_candidates",
    "progress_credit",
    "rank_cost",
    "credit_threshold",
    "phrase_costs",
    "overdue_end",
    "dodged_end",
    "finished_threshold",
    "unmet_cost",
    "length_credit",
)
LATTICE_RULES = (
    "future_cost",
    "learned_costs",
    "diversity",
    "lattice_threshold",
    "duplicate_threshold",
    "lattice_bound",
)
GLOSSARY_RULES = ("placing",)
RULES: tuple[str, ...] = (*OPEN_RULES, *BANK_RULES, *GLOSSARY_RULES, *LATTICE_RULES)
NEEDS = {
    "rank_cost": "progress_credit",
    "credit_threshold": "progress_credit",
    "phrase_costs": "progress_credit",
    "dodged_end": "overdue_end",
    "unmet_cost": "finished_threshold",
    "length_credit": "finished_threshold",
    **dict.fromkeys(LATTICE_RULES[1:], "future_cost"),
    "duplicate_threshold": "lattice_threshold",
}
"""The rule without which another does nothing."""
