"""Importing the threads of a LangGraph database."""
