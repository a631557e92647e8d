package realaddons

func etcdOps(s *site) {
	s.Check(s.Writer, 3)
	s.vscale()
	s.Promote(3, s.Follower())
	s.Run(4, "scale-out", "--replicas", "1")
	// The newcomer leads, so that the scale-in has to hand over first.
	s.Promote(4, s.Pod(3))
	s.Run(3, "scale-in", "--replicas", "1")
	s.Roll("restart")
	s.StopAndStart(3)
	s.ReadBack(3)
}
