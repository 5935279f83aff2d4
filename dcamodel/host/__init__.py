"""The only code that touches hardware: CAT, the DDIO registers and live counters."""
