"""How EffectAwareEncoder groups levels of similar effect without leaking the outcome."""
