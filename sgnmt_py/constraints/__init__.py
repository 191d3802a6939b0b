"""Phrases that an output must hold or avoid: how they are given, and how search tracks them.

`phrases` defines what it means for a text to hold one. `forms` lists the phrases in which a glossary's term
counts, and `terms` turns a glossary's matches into them. Tracking is built in layers,
each on those before it:

- `characters`: UTF-8 and word characters, a byte at a time
- `surfaces`: the bytes that each token adds to the output
- `patterns`: one sentence's phrases as bytes to look for, with the tokens that spell them
- `trie`: the patterns of a batch as Aho-Corasick automata
- `matcher`: a hypothesis's state, and how a token moves it
- `progress`: how far a state has come, and which tokens lead on
- `remaining`: what its missing phrases are expected to cost
- `paths`: the part of a lattice that meets the constraints
- `tracker`: all of that for the hypotheses of a batch
"""
