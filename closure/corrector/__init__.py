"""The state corrector u' = P(EulerChorin(u)): a network P supplies the walls, the drive and the subgrid physics."""
