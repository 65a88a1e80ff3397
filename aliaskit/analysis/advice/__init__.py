"""The one source of advice: candidate changes to a design, their ranking, their code and their sentences."""
