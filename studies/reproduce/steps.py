"""The estimator of paper A, with each step size of its experiment."""

from qbound import AveragedQ

LINEAR = "1/(1+(1−γ)t)"
STEPS = {
    LINEAR: AveragedQ(alpha=1, rescaled=True, correction=False, burn_in=0),
    **{
        f"t^−{alpha:.2f}": AveragedQ(alpha=alpha, correction=False, burn_in=0)
        for alpha in (0.51, 0.55, 0.60)
    },
}
