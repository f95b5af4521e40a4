"""Whether a language model fits a GPU. Only `reading` does any input or output."""
