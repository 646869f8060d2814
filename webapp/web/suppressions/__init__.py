"""The addresses that get no mail: the suppression list, and opt-outs."""
