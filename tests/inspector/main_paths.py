"""The tests that are also run in Firefox, and on PostgreSQL."""

from tests.inspector.test_actions import (
    test_a_run_leaves_text_focus_branches_and_scrolling_alone,
    test_new_run_checks_the_input_and_keeps_the_text,
)
from tests.inspector.test_conversation import (
    test_a_reply_streams_its_tokens,
    test_editing_an_earlier_message_branches_from_it_and_runs,
)
from tests.inspector.test_finding import test_search_filters_and_previews
from tests.inspector.test_page import (
    test_a_keys_reducer_size_and_why,
    test_edit_and_fork,
    test_run_pause_and_answer_with_the_runs_context,
)
from tests.inspector.test_truth import test_values_keep_their_types

__all__ = [
    "test_a_keys_reducer_size_and_why",
    "test_a_reply_streams_its_tokens",
    "test_a_run_leaves_text_focus_branches_and_scrolling_alone",
    "test_edit_and_fork",
    "test_editing_an_earlier_message_branches_from_it_and_runs",
    "test_new_run_checks_the_input_and_keeps_the_text",
    "test_run_pause_and_answer_with_the_runs_context",
    "test_search_filters_and_previews",
    "test_values_keep_their_types",
]
