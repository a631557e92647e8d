package databases

import (
	"os"
	"strings"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/dbtest"
	"github.com/opslog/opslog/test/harness"
)

// eachEarlier runs a test on three members made from the definitions of an earlier release.
func eachEarlier(t *testing.T, test func(*site, *dbtest.Writer)) {
	folder := os.Getenv("OPSLOG_EARLIER_DEFINITIONS")
	if folder == "" {
		t.Skip("OPSLOG_EARLIER_DEFINITIONS names no folder")
	}
	each(t, func(s *site) {
		s.Kubectl("delete", "componentdefinitions", "--all")
		s.Must(s.ApplyFS(s.T.Context(), os.DirFS(folder)))
		test(s, s.Create(3))
	})
}

func TestNewDefinitionsWhileStopped(t *testing.T) {
	eachEarlier(t, func(s *site, w *dbtest.Writer) {
		s.AwaitOp(s.Submit("stop", s.Database), opsv1alpha1.OpsSucceed)
		s.Must(s.InstallDefinitions(s.T.Context()))
		s.AwaitOp(s.Submit("start", s.Database), opsv1alpha1.OpsSucceed)
		checkUpgraded(s, w)
	})
}

func TestNewDefinitionsWhileRunning(t *testing.T) {
	eachEarlier(t, func(s *site, w *dbtest.Writer) {
		before := s.PodUIDs(s.Database)
		s.Must(s.InstallDefinitions(s.T.Context()))
		s.Eventually("every pod to be replaced", func() error {
			// An etcd leader without TLS cannot hand over to a member with it, and has to be deleted.
			if s.Database == harness.Etcd && strings.Contains(s.Cluster(s.Database).Status.Message, "switchover action") {
				for name, uid := range s.PodUIDs(s.Database) {
					if before[name] == uid {
						s.Kubectl("delete", "pod", name)
					}
				}
			}
			return s.Replaced(before)
		})
		checkUpgraded(s, w)
	})
}

func checkUpgraded(s *site, w *dbtest.Writer) {
	s.AwaitRunning(s.Database)
	s.Connect()
	w.Use(s.DB)
	s.Check(w, 3)
	s.AwaitOp(s.Submit("scale-out", s.Database, "--replicas", "1"), opsv1alpha1.OpsSucceed)
	s.Check(w, 4)
}
