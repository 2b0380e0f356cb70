"""The main constants of the default method, each with its origin. Users tune none of them.

An origin is one of four. *Theory* follows from the statistics. *Field* is what utilities report. *Prior* is a starting
point, from which the method learns the real value on the grid at hand. *Trial* was chosen by the errors on simulated
towns, with the public test feeders as a check; ``benchmarks/ablations.py`` shows how little most of those matter.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    """The constants, grouped by the step that uses them."""

    # Signals
    memory: float = 0.8
    """The share of the previous reading that is subtracted. Trial: it leaves a voltage close to white noise."""
    drift_readings: int = 96
    """In the running mean that is taken out of each channel. Trial: a day of quarter hours."""

    # Background
    background_edge: float = 1.1
    """How far above chance an eigenvalue must be to count as shared. Theory gives 1; the rest is for heavy tails."""
    background_left: float = 0.75
    """A shared movement is damped to this share of that edge. Trial."""
    background_rounds: int = 5
    """How often the damping is repeated at most. Trial: later rounds find next to nothing."""
    background_rank: int = 48
    """How many movements one round can damp. Trial: a feeder with many regulators needs about this many."""

    # Clusters
    beyond_chance: float = 5.5
    """Standard errors by which a cluster's correlations exceed zero. Theory: one false pair among 4,000 channels."""
    alike: float = 0.4
    """The mean correlation from which channels form a cluster. Trial: what the background leaves is seldom as high."""
    first_alike: float = 0.85
    """The same before there is any background, when a noisy supply makes a whole transformer alike. Trial."""
    akin: float = 0.25
    """The same for clusters whose records agree. Trial."""
    faint: float = 2
    """The same, in standard errors, for many lone channels whose records agree, where meters are coarse. Trial."""
    many: int = 8
    """How many those must be. Theory: such a mean correlation with so many is far beyond chance."""
    one_cable: float = 0.65
    """The same for a stretch, which must not span two cables of a small transformer. Trial."""
    own_mean: float = 0.8
    """The share of a three-phase meter's mean that is taken out, where most meters are such. Field, and trial."""
    crowd: int = 3
    """How many records must outvote one for a cluster to carry that channel along. Trial."""

    # Links
    same_phase: tuple[float, ...] = (1e-5, 3e-5, 1e-4, 5e-4, 2e-3, 0.02, 0.1, 1, 3, 9, 16, 20, 20, 16, 9, 4)
    """The percentage of pairs on one transformer and phase at each of ``links.LEVELS``. Prior, from simulation."""
    other_phase: tuple[float, ...] = (0.2, 2, 6, 7, 7, 8, 12, 40, 8, 4, 3, 2, 1, 0.3, 0.03, 3e-3)
    """The same on two phases of one transformer, which a shared neutral opposes. Prior, from simulation."""
    line_scatter: float = 0.25
    """How far a pair's correlations with the phases are from their pattern, as a share of the largest. Trial."""
    reverse_sequence: float = 0.02
    """The chance that phase B leads A. Field: the letters are defined so that it lags."""
    across_phases: float = 6
    """Log odds that a strong positive link is within one phase, and not across two. Trial."""
    neighbours: float = 4
    """How many other transformers a cluster correlates with at all. Prior."""
    neighbour_link: float = 0.045
    """The mean of those correlations. Prior."""
    weak_on_poles: float = 0.1
    """How much rarer links under 0.2 are on a single-phase transformer, whose own impedance is large. Prior."""
    stray_link: float = 1e-3
    """The chance of a strong link with some other transformer. Trial: it bounds what one correlation can prove."""
    strays: float = 0.03
    """The share of clusters that are on a wrong transformer when links are learnt. Field: about half of ε."""
    prior_examples: int = 30
    """How many examples a prior is worth against those on the grid. Trial."""
    few_readings: int = 8
    """With this many readings a link counts half. Trial."""
    impedance_weight: float = 0.5
    """The share of a link's evidence that comes from power. Theory: voltage and power tell of the same link."""
    near_enough: float = 5
    """k in the upstream term, which leaves all but the furthest fifth of true pairs alone. Trial."""
    far_apart: float = 1e-3
    """The chance that two clusters of one transformer look further apart than any others do. Trial."""

    # Energy
    energy_rounds: int = 30
    """How often the channels' probabilities are updated, at most. Trial: they settle in about a dozen."""
    energy_loose: int = 6
    """For how many of those rounds a load can move almost freely. Trial."""
    energy_move: float = 0.005
    """The chance that a load moves during the record. Field."""
    energy_span: int = 9
    """Over how many readings the unexplained load's variance is taken. Trial: fewer follow the load that is judged."""
    energy_floor: float = 0.3
    """No reading counts as quieter than this share of the usual. Trial."""
    energy_caution: float = 2.5
    """The evidence is divided by this, as loads are bursty and far from normal. Trial."""
    energy_asked: float = 0.999
    """An answer from voltage that is less sure than this is weighed against the energy too. It only saves time."""
    energy_beside_voltage: float = 7
    """The most log odds that energy adds to a channel with a voltage. Trial: a wrong power must not overrule it."""

    # Place and outages
    place_shown: float = 10
    """The log likelihood by which positions must explain the labels better than chance, to count at all. Theory."""
    whole_outage: float = 0.6
    """The chance that an outage which hits a transformer takes all its customers. Field: the rest are fuses."""
    misread_outage: float = 0.01
    """The chance that a cluster seems off when its transformer is on, or the reverse. Trial."""

    # Ties
    tied: float = 0.2
    """The partial correlation of two transformers' unbalance from which they may be tied. Field: 0.05 is usual."""
    tie_stands_out: float = 1.6
    """How many times that must exceed what either shares with any other. Trial."""
    parallel_heads: float = 0.95
    """The correlation of two heads' whitened power from which they are in parallel. Theory: one load, shared."""
    opposed_heads: float = 0.6
    """The negative correlation of what two heads' customers leave unexplained, from which power flows between them."""
    tie_flow: float = 0.02
    """The least share of the smaller head's variance that such a flow has. Trial: one misplaced home has less."""

    # Transformers
    wrong_nameplate: float = 0.03
    """The chance that a transformer's rating, or its number of phases, is wrong on record. Field."""
    overload: float = 1.5
    """How many times its rating a transformer carries at the peak, at most. Field: cyclic loading allows about this."""
    nearby: int = 16
    """How many transformers a wrong record chooses among. Field: it names a neighbour."""
    deserted: float = 0.2
    """The share of wrong records that name a transformer with no meter on it. Trial."""
    unrecorded: float = 0.05
    """The odds of a transformer of which nothing is on record. Trial."""
    lone_home: float = 3
    """The odds that a transformer with one single-phase meter is single-phase itself. Field."""

    # Records, heads and meters
    wrong_transformer: float = 0.05
    """ε, the share of records with a wrong transformer. Prior, from the field."""
    wrong_phase: float = 0.1
    """The same for the phase. Prior, from the field."""
    wrong_at_least_and_most: tuple[float, float] = (0.05, 0.45)
    """The range of a learnt share. The floor keeps records from vouching for themselves; field."""
    wrong_together: float = 1e-3
    """The chance that a cable's records name one wrong transformer. Trial."""
    split_off: float = 0.02
    """The same for a cable on a transformer that the records do not know yet. Field: new ones are booked late."""
    each_together: float = 0.25
    """Log odds against each further record being among those. Field: a cable seldom has over 40 customers."""
    all_wrong: float = 12
    """Log odds against all of a transformer's several records being wrong. Trial: three links do not prove it."""
    wrong_lettering: float = 5e-4
    """The chance that all the records of a three-phase transformer follow another lettering. Trial."""
    lettering_among_poles: float = 0.3
    """How much of the pole transformers' doubt about letters a three-phase one among them shares. Trial."""
    wrong_head: float = 0.005
    """The chance that a head is on another transformer, or in another order. Trial: two records outweigh one head."""
    wrong_check: float = 1e-4
    """The chance that a field check is wrong. Trial: it outweighs a group's records, but not a clear link."""
    wrong_meter: float = 1e-4
    """The chance that two channels under one meter id are not two phases of one transformer. Trial."""
    lone_tie: float = 0.3
    """What one meter's tie is worth between two clusters of several channels. Trial."""
    terminal: float = 0.015
    """Log odds that L1 is on A, and so on. It only chooses the letters where nothing else does."""

    # MV phase
    mv_ridge: float = 0.1
    """The stiff ridge, for each cluster. Trial: a lateral's own movement is weaker than that, and a phase's is not."""
    mv_apart: float = 6
    """The sharpness from which the predictions fall into three clear groups. Trial."""
    mv_lead: float = 0.1
    """By what share of the records one lettering of those groups must lead the next. Trial."""
    mv_typical: float = 0.7
    """The share of the usual lead of one group over the next below which a prediction is in doubt. Trial."""
    mv_sharpness: float = 0.7
    """The share of that sharpness which is believed. Trial."""
    mv_caution: float = 2
    """The log likelihood within which a sharpness fits the records as well as the best. Theory: two standard errors."""
    mv_misleading: float = 0.01
    """The chance that the MV phase says nothing true of a three-phase transformer's cluster. Trial."""
    mv_lettering: float = 0.02
    """The chance that a three-phase transformer is lettered unlike the rest. Field: vector groups differ."""

    # Search
    passes: int = 3
    """How often the model is learnt and the labels are searched, at most. Trial."""
    settled: float = 0.02
    """A pass that relabels no more than this share of the channels is the last. Trial."""
    block_odds: tuple[float, ...] = (8, 3, 0)
    """Log odds, beyond those against any one transformer, from which linked clusters are also moved as one."""
    chain_odds: tuple[float, ...] = (8, 2)
    """The same for clusters that are linked through each other."""
    block_correlations: tuple[float, ...] = (0.15, 0.07)
    """The same as correlations, for clusters on one phase. All three only widen the search."""

    # Changes
    left_after_break: float = 0.45
    """The share of a correlation that may be left for it to count as lost. Trial."""
    clear_break: float = 5.5
    """Standard errors by which a meter must lose one link and gain another. Theory, as for ``beyond_chance``."""
    clear_transfer: float = 6.5
    """The same for a cable, with both together. Trial."""
    faint_break: float = 2.3
    """Standard errors from which a lost link is looked into. It only saves time."""
    unseen_move: float = 1e-5
    """The prior odds of a given cable's transfer to a given transformer at a given moment. Trial."""
    recent_move: float = 1e-4
    """The prior odds that an overruled record is right since a given late moment. Trial."""
    rounds_of_breaks: int = 3
    """How often an episode may be cut again."""
    stayed: float = 0.3
    """Two episodes are a move if their probabilities of being on each other's supply add up to less. Trial."""

    # The answer
    record_stands: float = 0.5
    """A record is the best guess while it is this many times as likely as the label that was found."""
    disputed: float = 0.05
    """A field check is disputed if, with all the weight that it is given, it is still less likely than this."""
    unexplained: float = 0.15
    """The doubt about every answer where the voltages show no links. Field: about so many records are wrong."""
    most: float = 0.9999
    """No answer from readings is more certain."""

    without: frozenset[str] = frozenset()
    """Terms to leave out of the score, for an ablation."""

    def for_three_wire(self) -> "Settings":
        """For supplies between phases, each of which shares a conductor with the other two.

        Theory: a load moves a neighbouring pair by up to half as much as its own, so that only a close likeness
        shows one pair. The figures are trial.
        """
        return replace(self, alike=0.7, akin=0.6, one_cable=0.8, across_phases=1)

    def one_level_up(self) -> "Settings":
        """For transformers on MV feeders, in place of channels on transformers."""
        return replace(self, without=self.without | {"mv_phase"})


SETTINGS = Settings()
