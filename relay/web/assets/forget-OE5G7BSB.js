import{a as o}from"./chunk-ZOHHCA2B.js";import"./chunk-OGUPXCUH.js";import"./chunk-6UC4BHQB.js";export{o as forget};
