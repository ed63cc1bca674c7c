"""What ``classifier`` needs to know about some kinds of model.

- ``texts``: remembers a model's answer to each text, so that none is predicted twice.
- ``hugging_face``: what a Hugging Face pipeline takes and returns. It never imports transformers.
"""
