"""water.py [STEP_PS]: 500 steps of a box of water in OpenMM, which is 13,000 launches. A step of 0.03 ps blows it up."""

import sys

import openmm
from openmm import app, unit

model, field = app.Modeller(app.Topology(), []), app.ForceField("tip3p.xml")
model.addSolvent(field, boxSize=openmm.Vec3(1.9, 1.9, 1.9))
system = field.createSystem(
    model.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.8 * unit.nanometer, constraints=app.HBonds
)
integrator = openmm.LangevinMiddleIntegrator(300, 1, float(sys.argv[1]) if sys.argv[1:] else 0.002)
integrator.setRandomNumberSeed(1)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions(model.positions)
for _ in range(10):
    integrator.step(50)
    print(context.getState(getEnergy=True, getPositions=True).getPotentialEnergy())
