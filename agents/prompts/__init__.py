"""From a decision to the messages that a language model is sent."""
