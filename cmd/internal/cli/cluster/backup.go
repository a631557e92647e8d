package cluster

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

func backupCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var asked opsv1.Backup
	cmd := &cobra.Command{
		Use:   "backup CLUSTER",
		Short: "Take a backup of a cluster",
		Example: `  opslog cluster backup orders --method xtrabackup --retention-period 30d --wait

  # --name names the Backup too.
  opslog cluster backup orders --name orders-before-upgrade`,
	}
	flags := cmd.Flags()
	flags.StringVar(&asked.BackupMethod, "method", "", "one of the policy's backup methods (default the policy's own)")
	flags.StringVar(&asked.BackupPolicyName, "policy", "", "the BackupPolicy (default the cluster's default one)")
	flags.StringVar(&asked.DeletionPolicy, "deletion-policy", "Delete", "Delete or Retain: what a deleted Backup does with its data")
	flags.StringVar(&asked.RetentionPeriod, "retention-period", "", "how long to keep it, such as 30d or 1y6mo (default for ever)")
	flags.StringVar(&asked.ParentBackupName, "parent-backup", "", "the Backup that an incremental one builds on")
	body := func(r *request) (any, error) {
		if asked.DeletionPolicy != "Delete" && asked.DeletionPolicy != "Retain" {
			return nil, fmt.Errorf("--deletion-policy %q is not Delete or Retain", asked.DeletionPolicy)
		}
		// The Backups of a rollout cannot share a name.
		if !r.many {
			asked.BackupName = flagText(cmd, "name")
		}
		return asked, nil
	}
	return verb{
		opsType: opsv1.TypeBackup, body: body, reads: []record.Kind{record.KindBackupPolicy, record.KindBackup},
		podFlags: []string{"policy", "parent-backup"}, components: componentsAbsent, neverAsks: true,
	}.attach(cmd, kube)
}
