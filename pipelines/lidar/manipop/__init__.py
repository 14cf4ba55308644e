"""A re-implementation of ManiPoP (Tachella et al., SIAM J. Imaging Sci. 12, 2019): a reversible-jump sampler."""

from scotopic.pipelines.lidar.manipop.scales import manipop

__all__ = ["manipop"]
