import pytest
from pydantic import SecretStr

from foldgraph._secrets import is_secret

SECRETS = """api_key apiKey apiKeys OPENAI_API_KEY x-api-key apikey password db_password token
    github_token x-supabase-access-token client_secret aws_secret_access_key Authorization
    credentials api_key_2"""
OTHERS = """max_tokens tokens token_limit max_token next_page_token cache_key key model secretary
    user_id thread_id tokenizer password_policy"""


@pytest.mark.parametrize("name", SECRETS.split() + OTHERS.split())
def test_a_name_is_judged_by_its_last_words(name):
    assert is_secret(name, "text") == (name in SECRETS.split())


def test_the_value_counts_too():
    assert is_secret("anything", SecretStr("text"))
    assert is_secret("api_keys", {"openai": "text"})
    assert not is_secret("needs_password", True)
