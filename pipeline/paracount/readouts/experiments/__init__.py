"""Conditions, replicates and times: experiments that have no dose-response curve."""
