"""Random graphs and threads, played on foldgraph and compared with two peers.

A case is a random graph and a script of actions, such as new input, an answer or an edit
(`cases.py`). What its nodes write depends on all that they read, so one wrong read shows in
everything after it (`building.py`). Three players do each action, and note what a user could see
of it (`playing.py`):

- foldgraph;
- LangGraph, which is steered round the differences that have an exact equivalent (`oracle.py`);
- a twin: foldgraph again, but async in place of sync, on SQLite in place of memory, or with a
  freshly compiled graph and a new saver for each action, or the other way round.

What a peer saw is taken apart into single differences (`turns.py`), and each must be explained by
an allowance, which names a cause and a place (`allowances.py`). After some allowances the two
threads are no longer alike. LangGraph then leaves the case, and the twin goes on (`comparing.py`).
Only a race excuses a difference from the twin. A case that fails is made as small as it can be,
and printed as a program (`shrinking.py`).

LangGraph finds wrong rules, and the twin finds what depends on the driver, the saver or what a
process remembers. `test_planted_bugs.py` shows that both kinds are caught.

The usual run leaves the twin out of cases in which LangGraph stays to the end. FOLDGRAPH_SEEDS=2000
plays that many seeds with all three players, and FOLDGRAPH_SEEDS=500:600 a range of them.
"""
