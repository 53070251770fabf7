"""The verdicts that test the paper's claims on the results of a study."""
