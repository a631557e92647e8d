package realaddons

// The addon has no switchover.
func zooKeeperOps(s *site) {
	s.Check(s.Writer, 3)
	s.vscale()
	s.Run(4, "scale-out", "--replicas", "1")
	s.Run(3, "scale-in", "--replicas", "1")
	s.Roll("restart")
	s.StopAndStart(3)
	s.ReadBack(3)
}
