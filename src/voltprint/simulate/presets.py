"""Ready-made kinds of town. The manual's page on the simulators has a table of them."""

from dataclasses import replace

from voltprint.simulate.spec import Changes, Faults, TownSpec

# The DCTC paper's table 1 (its counts by phase, which sum to 307), on long feeders that share one MV feeder.
PAPER_LONG = TownSpec(
    transformers=4,
    homes_by_phase=((59, 38, 57), (35, 45, 38), (8, 7, 4), (5, 4, 7)),
    three_phase_share=0.0,
    rating_margin=(1.0, 1.6),
    homes_per_feeder=35,
    days=1,
    pv_share=0.0,
    gap_share=0.0,
    demand_scale=1.25,
    has_records=False,
)

# The same homes on short cables, with each transformer on an MV feeder of its own.
PAPER_COMPACT = replace(
    PAPER_LONG,
    trunk_m=(5.0, 25.0),
    span_m=(2.0, 6.0),
    service_m=(1.0, 5.0),
    mv_feeders=4,
    source_wander_percent=0.55,
    mv_feeder_wander_percent=0.6,
)

# The town of `voltprint demo`.
DEMO = TownSpec(transformers=8, homes=(12, 80), days=7, head_share=0.5, reports_power=True)

# Small transformers along a long MV line, with no heads.
RURAL = TownSpec(
    transformers=30,
    homes=(2, 10),
    homes_per_feeder=5,
    trunk_m=(20.0, 150.0),
    span_m=(30.0, 120.0),
    main_x_ohm_per_km=0.25,
    mv_span_m=(400.0, 1500.0),
    source_set_point_pu=1.045,
    days=14,
    head_share=0.0,
    reports_power=True,
)

# Single-phase 240 V pole transformers.
AMERICAN = TownSpec(
    transformers=120,
    homes=(2, 8),
    pole_transformers=True,
    three_phase_share=0.0,
    nominal_v=240.0,
    source_set_point_pu=1.005,
    source_wander_percent=0.5,
    mv_unbalance_kw=55.0,
    rating_margin=(1.1, 2.0),
    off_nominal_tap_share=0.1,
    direct_service_share=0.4,
    trunk_m=(10.0, 35.0),
    span_m=(10.0, 30.0),
    service_m=(12.0, 40.0),
    service_r_ohm_per_km=0.55,
    mv_span_m=(50.0, 200.0),
    demand_scale=2.0,
    days=14,
    head_share=0.0,
    reports_power=True,
)

# Half-hourly whole volts, with many gaps and faulty meters.
ROUGH = TownSpec(
    transformers=8,
    homes=(2, 70),
    days=14,
    interval_minutes=30,
    head_share=0.5,
    resolution_v=1.0,
    gap_share=0.04,
    faults=Faults(
        spikes=8,
        small_spikes=4,
        outages=5,
        transformer_outages=1,
        zero_channels=1,
        stuck=3,
        dead=2,
        scaled=3,
        clock_offsets=4,
        time_zones=2,
        months_off=1,
        frozen_clocks=1,
    ),
)

# Few homes report, and half of their meters take snapshots.
SPARSE = TownSpec(
    transformers=10,
    homes=(4, 70),
    days=10,
    reporting_share=0.3,
    head_share=0.3,
    pv_share=0.45,
    snapshot_share=0.5,
    unrecorded_transformers=1,
)

# Connections that change during the record.
MOVES = TownSpec(
    transformers=7,
    homes=(2, 60),
    days=14,
    changes=Changes(phase_moves=6, transformer_moves=5, feeder_transfers=1, new_pv_systems=3, tap_changes=1),
)

# Neither heads nor records.
BLIND = TownSpec(transformers=7, homes=(2, 100), days=7, head_share=0.0, has_records=False)

# A supply as noisy as one utility measured. The differenced mean voltages of two transformers correlate at about 0.45
# across substations, 0.6 within one and 0.85 on one MV feeder, and a 15-minute reading steps by about 2 V.
FEEDERS = TownSpec(
    transformers=20,
    homes=(2, 110),
    substations=3,
    mv_feeders=8,
    small_mv_feeders=3,
    source_set_point_pu=1.025,
    source_wander_percent=1.05,
    substation_wander_percent=0.48,
    mv_feeder_wander_percent=0.65,
    business_load_share=0.135,
    days=7,
    head_share=0.0,
)

# The same supply, with meters on one street of each transformer and no phases on record.
SCATTERED = replace(
    FEEDERS,
    transformers=16,
    homes=(15, 45),
    three_phase_share=0.8,
    street_meters=(2, 12),
    snapshot_share=0.6,
    has_phase_records=False,
    wrong_transformer_share=0.1,
    business_load_share=0.12,
)

# Pole transformers on single-phase laterals, behind regulators and capacitor banks.
LATERALS = replace(
    AMERICAN,
    transformers=92,
    homes=(1, 20),
    three_phase_transformers=4,
    three_phase_share=0.4,
    laterals=12,
    regulators=2,
    capacitors=2,
    mv_span_m=(300.0, 900.0),
    unequal_mv_lines=True,
    days=7,
)

# The same, with one or two homes on each pole.
ONE_HOME = replace(
    LATERALS,
    transformers=290,
    homes=(1, 2),
    three_phase_share=0.6,
    direct_service_share=1.0,
    laterals=20,
    lateral_share=0.9,
    lateral_span_m=(60.0, 250.0),
)

# Customers give energy and no voltage.
ENERGY = TownSpec(transformers=7, homes=(15, 85), days=28, interval_minutes=30, voltage_share=0.0, reporting_share=0.95)

# 3 by 230 V with no neutral. The same power takes more current than at 400 V, so the mains are shorter.
DELTA = TownSpec(
    transformers=9,
    homes=(12, 80),
    delta_share=1.0,
    trunk_m=(10.0, 180.0),
    days=7,
    head_share=0.5,
    reports_power=True,
)

# Half of the three-phase meters read between phases.
LINE_TO_LINE = replace(DEMO, three_phase_share=0.3, line_to_line_share=0.5)

# 120/240 V and 120/208 V supplies, with every kind of meter on them.
SPLIT_PHASE = replace(
    AMERICAN,
    transformers=80,
    homes=(2, 10),
    three_phase_transformers=6,
    three_phase_share=0.2,
    two_phase_pole_share=0.2,
    split_phase=True,
    leg_meter_share=0.25,
    half_voltage_share=0.05,
    network_meter_share=0.8,
    days=7,
)
