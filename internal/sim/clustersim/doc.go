// Package clustersim tests whole clusters in the simulator: the production archive, consensus module,
// service container and client, under seeded faults. See docs/simulator.md.
package clustersim
