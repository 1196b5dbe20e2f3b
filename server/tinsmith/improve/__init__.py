"""Changes that an agent proposes and a person applies: repair, improve and evolve."""
