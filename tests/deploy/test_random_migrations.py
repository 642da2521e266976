"""A thread that is migrated before each action does what one does that never is."""

from itertools import islice

import pytest

from foldgraph import deploy
from tests.deploy.test_random_replays import SEEDS, player_of, threads
from tests.differential.building import Builder


def seen(case, migrates=None, monkeypatch=None):
    """What each action gave, which nodes it ran on what, and what the thread then waited for."""
    found, compile = [], Builder.compile

    def versioned(self, *args, **options):
        graph = compile(self, *args, **options)
        migrations = dict.fromkeys(range(1, len(found) + 1), dict)
        settings = {
            "interrupt_before": graph.interrupt_before_nodes,
            "interrupt_after": graph.interrupt_after_nodes,
        }
        return graph.builder.compile(
            graph.checkpointer, version=len(found) + 1, migrations=migrations, **settings
        )

    def ahead_of_time(graph):
        deploy.migrate(graph, graph.checkpointer)
        return graph

    if migrates:
        monkeypatch.setattr(Builder, "compile", versioned)
    with player_of(case, ahead_of_time if migrates == "ahead" else None) as player:
        for number, action in enumerate(case["script"]):
            turn = player.play(action, number)
            asked = [each.value for each in player.head.interrupts]
            found.append(
                (
                    turn["error"],
                    turn["result"],
                    turn["calls"],
                    player.head.values,
                    player.head.next,
                    asked,
                )
            )
    return found


@pytest.mark.long
@pytest.mark.parametrize("migrates", ["when continued", "ahead"])
def test_a_migration_that_changes_nothing_changes_nothing(migrates, monkeypatch):
    for case in islice(threads(migrates), SEEDS // 2):
        script = [{k: v for k, v in each.items() if k != "back"} for each in case["script"]]
        case |= {"reload": True, "script": script}
        expected = seen(case)
        with monkeypatch.context() as patch:
            assert seen(case, migrates, patch) == expected, case
