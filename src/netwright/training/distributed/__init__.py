"""Several processes that train one model: starting them, their rendezvous, and what they exchange."""
