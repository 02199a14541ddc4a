package files;

import io.aeron.cluster.NodeStateFile;

import java.io.File;

/** Prints the vote in a directory, then replaces it with TERM TIMESTAMP POSITION. */
public final class VoteFile {
    public static void main(String[] args) throws Exception {
        try (NodeStateFile file = new NodeStateFile(new File(args[0]), true, 0)) {
            NodeStateFile.CandidateTerm vote = file.candidateTerm();
            System.out.printf("vote %d %d %d%n", vote.candidateTermId(), vote.timestamp(), vote.logPosition());
            file.updateCandidateTermId(Long.parseLong(args[1]), Long.parseLong(args[3]), Long.parseLong(args[2]));
        }
    }
}
