package main

import "github.com/spf13/cobra"

// commands lists every command, one to a line.
func commands(app *app) []*cobra.Command {
	return []*cobra.Command{
		newAcceptCommand(app),
		newACLCommand(app),
		newApplyCommand(app),
		newCutoverCommand(app),
		newDemoCommand(app),
		newDLQCommand(app),
		newDoctorCommand(app),
		newImportCommand(app),
		newInitCommand(app),
		newPlanCommand(app),
		newReplayCommand(app),
		newRollbackCommand(app),
		newRunCommand(app),
		newSkipCommand(app),
		newSnapshotCommand(app),
		newStatusCommand(app),
		newValidateCommand(app),
		newVerifyCommand(app),
		newVersionCommand(app),
	}
}
