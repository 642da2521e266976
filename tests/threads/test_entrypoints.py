from foldgraph.func import entrypoint, task
from foldgraph.types import interrupt
from tests.support import Api, Conversation


def test_a_replayed_task_gives_its_saved_result_whatever_its_arguments(setting, saver):
    numbers = iter(range(9))

    @task
    def echo(number):
        return number

    def flow(given, *, previous=None):
        result = echo(next(numbers)).result()
        interrupt("?")
        return entrypoint.final(value=(result, previous), save=f"saved {given}")

    thread = Conversation(Api(setting[1]), entrypoint(checkpointer=saver)(flow))
    thread.invoke("first")
    assert thread.answer("yes") == (0, None)
    thread.invoke("second")
    assert thread.answer("yes") == (2, "saved first")
