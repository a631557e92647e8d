package datadir

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

func TestDataFolderOfFormat1IsReadWholeAndContinued(t *testing.T) {
	const (
		records = 95
		head    = "a91ff12d8393dcc0f4ec72a75f64954b27fd62ca0029c32dfca0937b5f0d6289"
	)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	archive, err := zip.OpenReader("testdata/data-format-1.zip")
	check(err)
	defer archive.Close()
	folder := Folder{Dir: t.TempDir(), Site: "default"}
	check(os.CopyFS(folder.Dir, archive))

	siteLog, err := folder.OpenLog(t.Context(), nil)
	check(err)
	defer siteLog.Close()
	end, err := folder.RebuildViews(t.Context(), siteLog, pebble.Open)
	check(err)
	views, err := pebble.Open(folder.ViewsDir())
	check(err)
	defer views.Close()
	if end.Seq != records || end.Hash != head {
		t.Errorf("the log ends at record %d with hash %s", end.Seq, end.Hash)
	}
	_, err = siteLog.Read(t.Context(), log.Cursor{}, func(batch []*record.Record) error {
		for _, r := range batch {
			strict := json.NewDecoder(bytes.NewReader(r.Raw))
			strict.DisallowUnknownFields()
			if err := strict.Decode(&record.Record{}); err != nil {
				t.Errorf("record %d lost a field: %v", r.Seq, err)
			}
		}
		return nil
	})
	check(err)

	key, err := folder.ReadDigestKey()
	check(err)
	check(views.Read(func(tx *store.Tx) error {
		cluster := tx.Clusters("")[0]
		if ops := tx.ClusterOps(cluster); len(ops) != 1 || ops[0].Type != "VerticalScaling" || ops[0].Phase != opsv1.OpsSucceed {
			t.Errorf("the ops are %+v", ops)
		}
		v, err := tx.View(cluster)
		check(err)
		if pods := v.All(record.KindPod); len(pods) != 3 {
			t.Errorf("the view has %d pods", len(pods))
		}
		// Were a digest to change, an upgrade would roll every pod that has a secret.
		if digest := convert.New(key).Digest("fixture-password"); !bytes.Contains(v.Cluster().Manifest, []byte(digest)) {
			t.Errorf("the password now digests to %s, which the Cluster lacks: %s", digest, v.Cluster().Manifest)
		}
		return nil
	}))

	appender, err := siteLog.Appender(t.Context(), end, record.Epoch{Mode: record.ModeStandalone},
		func([]*record.Record) error { return nil })
	check(err)
	check(appender.Close())
}
