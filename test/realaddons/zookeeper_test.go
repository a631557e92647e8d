package realaddons

import "testing"

// The addon has no switchover.
func TestZooKeeper(t *testing.T) {
	newRig(t, "zookeeper").run("zookeeper/cluster", "", func(s *site) {
		s.Check(s.Writer, 3)
		s.vscale()
		s.Run(4, "scale-out", "--replicas", "1")
		s.Run(3, "scale-in", "--replicas", "1")
		s.Roll("restart")
		s.StopAndStart(3)
		s.ReadBack(3)
	})
}
